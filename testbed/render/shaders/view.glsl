// What the lit shaders know about a frame. view.py fills it, four floats to a row.

layout(std140) uniform View {
    mat4 to_clip;
    mat4 to_later;  // clip space at the end of the exposure, if this were its start
    mat3 to_ray;
    vec3 eye;
    float per_step;  // 1 / the pixels in one step of the motion code
    vec4 map_frame;  // north and east of the light map's corner, its scale, and the scale of its heights
    vec3 sun;
    vec3 sky;
    vec3 haze;
    vec3 lamp;
    vec3 level_shade;  // light on level ground in shadow
    vec3 level_lit;    // and what the light map can add to it
    vec3 to_sun;
    float sight;
    vec3 zenith;
    float wet;
    vec3 darkening;  // by an actor's shadow
    vec2 half_size;
};

uniform sampler2D light_map;

// A point's place in the shadow map, and its height in the map's units.
vec3 in_shadow_map(vec3 p) {
    return vec3((p.xy - to_sun.xy * p.z / to_sun.z - map_frame.xy) * map_frame.z, 0.5 * HILLS - p.z * map_frame.w);
}

// The share of sunlight that is stopped. It comes on over `soft_m` below whatever casts the shadow.
float shaded(vec3 spot, float soft_m) {
    vec4 map = textureLod(light_map, spot.xy, 0.0);
    return clamp((map.r - spot.z * map.g) / (map_frame.w * soft_m), 0.0, map.g);
}
