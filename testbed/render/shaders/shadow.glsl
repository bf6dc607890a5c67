// An actor's shadow: its mesh pressed onto the ground, darkening what the sun still reaches.

#ifdef VERTEX
in vec3 position;
uniform vec3 floor_plane;  // the ground there: down is north, east and 1, times these
out vec3 v_map;
out float v_clear;

void main() {
    vec3 p = placed(vec3(position.xy * (DARK == 1 ? 1.12 : 1.0), position.z), NOW);
    vec3 falls = DARK == 1 ? vec3(0.0, 0.0, 1.0) : to_sun / to_sun.z;
    float above = dot(floor_plane, vec3(p.xy, 1.0)) - p.z;
    vec2 spot = p.xy + falls.xy * above / max(1.0 - dot(floor_plane.xy, falls.xy), 0.3);
    vec3 ground = vec3(spot, dot(floor_plane, vec3(spot, 1.0)));
    v_map = in_shadow_map(ground);
    v_clear = exp(-distance(p, eye) / sight);
    gl_Position = to_clip * vec4(spot, ground.z - (HILLS == 1 ? 0.04 : 0.01), 1.0);
}
#endif

#ifdef FRAGMENT
in vec3 v_map;
in float v_clear;
out vec4 pixel;

void main() {
#if DARK
    float lit = 1.0;
#elif HILLS
    float lit = 1.0 - 0.8 * shaded(v_map, 0.25);
#else
    float lit = 1.0 - 0.8 * texture(light_map, v_map.xy).g;
#endif
    pixel = vec4(1.0 - darkening * lit * v_clear, 1.0);
    gl_FragDepth = floor(gl_FragCoord.z * 65536.0) / 65536.0;  // equal for overlapping faces, so each darkens once
}
#endif
