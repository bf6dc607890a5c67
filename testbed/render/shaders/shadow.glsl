// An actor's shadow: its mesh pressed onto the ground, darkening what the sun still reaches.

#ifdef VERTEX
in vec3 position;
uniform mat4 to_clip;
uniform vec4 placement, map_frame;
uniform vec3 to_sun, eye;
uniform float sight;
out vec3 v_map;

void main() {
    mat2 turn = mat2(cos(placement.w), sin(placement.w), -sin(placement.w), cos(placement.w));
    vec3 p = vec3(turn * position.xy * (DARK == 1 ? 1.12 : 1.0), position.z) + placement.xyz;
    vec2 ground = DARK == 1 ? p.xy : p.xy - to_sun.xy * p.z / to_sun.z;
    v_map = vec3((ground - map_frame.xy) * map_frame.z, exp(-distance(p, eye) / sight));
    gl_Position = to_clip * vec4(ground, -0.01, 1.0);
}
#endif

#ifdef FRAGMENT
in vec3 v_map;
uniform sampler2D light_map;
uniform vec3 darkening;
out vec4 pixel;

void main() {
#if DARK
    float lit = 1.0;
#else
    float lit = 1.0 - 0.8 * texture(light_map, v_map.xy).g;
#endif
    pixel = vec4(1.0 - darkening * lit * v_map.z, 1.0);
    gl_FragDepth = floor(gl_FragCoord.z * 65536.0) / 65536.0;  // equal for overlapping faces, so each darkens once
}
#endif
