"""AirSim, both ways: a renderer back end that is its client, and a server that offers our worlds over its API."""
