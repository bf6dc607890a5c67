// What is at each pixel, with no light. SHOW is 0 for a colour given to each draw, 1 for depth, and 2 for the normal.

#ifdef VERTEX
in vec3 position, normal, texel;
uniform mat4 to_clip;
out vec3 v_texel, v_normal;

void main() {
    v_texel = texel;
    v_normal = turned(normal, NOW) * vec3(1.0, 1.0, -1.0);  // north, east, up
    gl_Position = to_clip * vec4(placed(position, NOW), 1.0);
}
#endif

#ifdef FRAGMENT
in vec3 v_texel, v_normal;
uniform vec3 label;
uniform sampler2DArray surfaces;
out vec4 pixel;

void main() {
#if FOLIAGE
    if (texture(surfaces, v_texel).a < FOLIAGE_CUT) discard;
#endif
#if SHOW == 0
    pixel = vec4(label, 1.0);
#elif SHOW == 1
    pixel = vec4(1.0 / gl_FragCoord.w);
#else
    pixel = vec4(normalize(v_normal) * 0.5 + 0.5, 1.0);
#endif
}
#endif
