{
  // A suite keeps each run in runs/CASE/seed-N. A run is drawn before it is moved there, so only its address can tell.
  const [, folder] = location.pathname.match(/\/runs\/(\w*-[0-9a-f]{8})\/seed-\d+\/report\.html$/) ?? [];
  const wayBack = document.querySelector("#way-back");
  wayBack.hidden = !folder;
  wayBack.firstChild.href = `../../../report.html#${folder}`;
}
