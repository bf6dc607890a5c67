// Lays a picture of half the size, with its depth, under the one that is being drawn.

#ifdef VERTEX
void main() {
    gl_Position = vec4(gl_VertexID == 2 ? 3.0 : -1.0, gl_VertexID == 1 ? 3.0 : -1.0, 0.0, 1.0);
}
#endif

#ifdef FRAGMENT
uniform sampler2D colours, depths;
out vec4 pixel;

void main() {
    ivec2 at = ivec2(gl_FragCoord.xy) >> 1;
    pixel = texelFetch(colours, at, 0);
    gl_FragDepth = texelFetch(depths, at, 0).r;
}
#endif
