// Geometry with no shading, for the truth and for the shadow map.

#ifdef VERTEX
in vec3 position, texel;
uniform mat4 to_clip;
uniform vec2 red;  // offset, and gain with height
out vec3 v_texel;
out float v_red;

void main() {
    vec3 p = placed(position, NOW);
    v_texel = texel;
    v_red = red.x - red.y * p.z;
    gl_Position = to_clip * vec4(p, 1.0);
}
#endif

#ifdef FRAGMENT
in vec3 v_texel;
in float v_red;
uniform float green;
uniform sampler2DArray surfaces;
out vec4 pixel;

void main() {
#if FOLIAGE
    if (texture(surfaces, v_texel).a < FOLIAGE_CUT) discard;
#endif
    pixel = vec4(v_red, green, 0.0, 1.0);
}
#endif
