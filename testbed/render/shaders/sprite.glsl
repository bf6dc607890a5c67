// Soft patches of light: lamp pools, headlight beams, glare and rain streaks.

#ifdef VERTEX
in vec3 position, shape, colour;  // shape: -1 to 1 each way, then 0 for a pool, 1 for a beam, 2 for a glow
uniform mat4 to_clip;
out vec3 v_shape, v_colour;

void main() {
    v_shape = shape;
    v_colour = colour;
    gl_Position = to_clip * vec4(position, 1.0);
}
#endif

#ifdef FRAGMENT
in vec3 v_shape, v_colour;
out vec4 pixel;

void main() {
    float r2 = dot(v_shape.xy, v_shape.xy);
    float edge = clamp(1.0 - r2, 0.0, 1.0);
    float pool = edge / (1.0 + 4.5 * r2);
    float glow = edge * edge / (1.0 + 40.0 * r2);
    float ahead = v_shape.x * 0.5 + 0.5;
    float aside = v_shape.y / (0.13 + 0.87 * ahead);
    float beam = clamp(1.0 - aside * aside, 0.0, 1.0) * clamp(ahead * 9.0, 0.0, 1.0) * (1.0 - ahead) * (1.0 - ahead);
    pixel = vec4(v_colour * (v_shape.z < 0.5 ? pool : v_shape.z < 1.5 ? beam : glow), 0.0);
}
#endif
