// An actor's shadow: its mesh pressed onto the ground, darkening what the sun still reaches.

#ifdef VERTEX
in vec3 position;
out vec3 v_map;

void main() {
    vec3 p = placed(vec3(position.xy * (DARK == 1 ? 1.12 : 1.0), position.z), NOW);
    vec2 ground = DARK == 1 ? p.xy : p.xy - to_sun.xy * p.z / to_sun.z;
    v_map = vec3((ground - map_frame.xy) * map_frame.z, exp(-distance(p, eye) / sight));
    gl_Position = to_clip * vec4(ground, -0.01, 1.0);
}
#endif

#ifdef FRAGMENT
in vec3 v_map;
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
