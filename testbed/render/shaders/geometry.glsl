// What is at each pixel, with no light. SHOW is 0 for a colour given to each draw, 1 for depth, and 2 for the normal.

#ifdef VERTEX
in vec3 position, normal, texel;
uniform mat4 to_clip;
uniform vec4 placement;
out vec3 v_texel, v_normal;

void main() {
    mat2 turn = mat2(cos(placement.w), sin(placement.w), -sin(placement.w), cos(placement.w));
    v_texel = texel;
    v_normal = vec3(turn * normal.xy, -normal.z);  // north, east, up
    gl_Position = to_clip * vec4(vec3(turn * position.xy, position.z) + placement.xyz, 1.0);
}
#endif

#ifdef FRAGMENT
in vec3 v_texel, v_normal;
uniform vec3 label;
uniform sampler2DArray surfaces;
out vec4 pixel;

void main() {
#if FOLIAGE
    if (texture(surfaces, v_texel).a < 0.45) discard;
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
