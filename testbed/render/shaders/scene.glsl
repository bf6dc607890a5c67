// Scenery and actors. Colours are square roots of linear light throughout, so that products need no conversion.
// On a CPU every value passed to the pixels, and every texture fetch there, costs time. So there are three variants:
//   SOLID    the general one
//   FOLIAGE  cut out by alpha, and lit at its corners
//   LEVEL    the ground and roads. On the flat, their light is the same everywhere but for the light map
// When DARK, the light map holds pools of lamplight. Otherwise it holds the height of the sun's shadow.
// COARSE is for a picture of half the size.
// On HILLS, the ground has a COVER: a second, wide texture, and bare soil where `finish` is high. At -1 it has none.

vec3 mapped(vec3 spot) {
#if DARK
    return textureLod(light_map, spot.xy, 0.0).rgb;
#elif LEVEL && !HILLS
    return vec3(1.0 - textureLod(light_map, spot.xy, 0.0).g);
#else
    return vec3(1.0 - shaded(spot, LEVEL == 1 ? 0.25 : 8.0 / 15.0));
#endif
}

#ifdef VERTEX
in vec3 position, normal, texel, colour;
in float finish;

out vec3 v_texel, v_map, v_shade, v_lit, v_added, v_later;
out float v_glow, v_haze, v_tint, v_bare;

uniform sampler2D floor_map;  // the ground's down, over the square of the light map

void main() {
    vec3 p = placed(position, NOW);
    vec3 n = turned(normal, NOW);
    float range = distance(p, eye);
    vec3 view = (p - eye) / range;
    float clear = exp(-range / sight) * (1.0 - smoothstep(0.55 * VIEW_M, VIEW_M, range));

    vec3 ambient = sky * (0.7 - 0.3 * n.z) + sun * 0.05 * (1.0 + n.z);
    vec3 direct = sun * max(dot(n, to_sun), 0.0);
    vec3 surface = colour * clear * (1.0 - 0.22 * wet);
    float gloss = finish > 0.5 && COVER == 0 ? 1.0 : wet * max(-n.z, 0.0);
    float grazing = 1.0 - abs(dot(n, view));
    float mirror = gloss * clear * (0.1 + 0.6 * grazing * grazing * grazing);
    float facing = max(dot(view, to_sun), 0.0);
    float flare = 0.3 * facing * facing * facing * sqrt(sun.g) / haze.g;  // looking towards the sun
    v_haze = 1.0 - clear + 0.8 * mirror + flare;
    v_added = haze * v_haze + sqrt(sun) * 0.5 * gloss * clear * pow(max(dot(reflect(view, n), to_sun), 0.0), 40.0);
    v_tint = surface.g;
    v_glow = 0.0;
    v_bare = finish;
#if DARK
    v_shade = surface * sqrt(ambient + direct);
    v_map = vec3((p.xy + n.xy * 0.5 - map_frame.xy) * map_frame.z, 0.0);
    float height = HILLS == 0 ? -p.z : LEVEL == 1 ? 0.0 : textureLod(floor_map, v_map.xy, 0.0).r - p.z;
    v_lit = (surface + 0.7 * mirror) * lamp * sqrt(clamp(1.0 - height / 7.5, 0.0, 1.0)) * (0.82 - 0.18 * n.z);
    v_glow = lamp.x * clear * 0.55;
    if (finish > 1.5) v_added += colour * lamp * 1.2 * clear;
#else
    v_shade = surface * sqrt(ambient);
    v_lit = surface * sqrt(ambient + direct) - v_shade;
    v_map = in_shadow_map(p + n * (LEVEL == 1 ? 0.1 * HILLS : FOLIAGE == 1 ? 1.2 : 0.3));
#endif
#if FOLIAGE
    v_shade += v_lit * mapped(v_map);
#endif
    v_texel = texel;
    gl_Position = to_clip * vec4(p, 1.0);
    v_later = (to_later * vec4(placed(position, LATER), 1.0)).xyw;
}
#endif

#ifdef FRAGMENT
in vec3 v_texel, v_map, v_shade, v_lit, v_added, v_later;
in float v_glow, v_haze, v_tint, v_bare;

uniform sampler2DArray surfaces;

out vec4 pixel;

void main() {
    vec4 surface = texture(surfaces, v_texel);
#if FOLIAGE
    if (surface.a < FOLIAGE_CUT) discard;
    pixel.rgb = surface.rgb * v_shade + haze * v_haze;
#elif LEVEL && HILLS
#if COVER
    vec4 cover = texture(surfaces, vec3(v_texel.yx * 0.09, HILLSIDE));
    float bare = clamp((v_bare + 1.6 * cover.a + surface.g - 1.8) * 5.0, 0.0, 1.0);
    if (v_bare > -0.5) surface.rgb = mix(surface.rgb * cover.rgb * 2.0, (surface.g - 0.3 + 0.9 * cover.g) * vec3(0.98, 0.9, 0.76), bare);
#endif
    pixel.rgb = surface.rgb * (v_shade + v_lit * mapped(v_map)) + haze * v_haze;
#elif LEVEL
    pixel.rgb = surface.rgb * v_tint * (level_shade + level_lit * mapped(v_map)) + haze * v_haze;
#else
    pixel.rgb = surface.rgb * (v_shade + v_lit * mapped(v_map)) + v_added;
#if DARK
    pixel.rgb += surface.a * v_glow * vec3(1.0, 0.82, 0.55);
#endif
#endif
#if MOVING
    // Alpha carries this pixel's motion during the exposure, for the blur: 16 steps across by 16 down.
    vec2 motion = ((v_later.xy / v_later.z + 1.0) * half_size - gl_FragCoord.xy * (1.0 + COARSE)) * per_step;
    vec2 code = clamp(floor((motion.y < 0.0 ? -motion : motion) + vec2(8.5, 0.5)), 0.0, 15.0);
    pixel.a = (code.x + 16.0 * code.y) * (1.0 / 255.0);
#else
    pixel.a = 8.0 / 255.0;
#endif
}
#endif
