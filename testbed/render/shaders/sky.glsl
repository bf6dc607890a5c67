// The sky, behind everything.

#ifdef VERTEX
out vec3 v_ray;

void main() {
    vec2 corner = vec2(gl_VertexID == 1 ? 3.0 : -1.0, gl_VertexID == 2 ? 3.0 : -1.0);
    v_ray = to_ray * vec3(1.0, corner);
    gl_Position = vec4(corner, 0.999999, 1.0);
}
#endif

#ifdef FRAGMENT
in vec3 v_ray;
uniform sampler2DArray surfaces;
out vec4 pixel;

void main() {
    vec3 ray = normalize(v_ray);
    float up = clamp(-ray.z * 3.0, 0.0, 1.0);
    float cloud = texture(surfaces, vec3(ray.xy / (abs(ray.z) + 0.12) * 0.12, CLOUDS)).r;
    float facing = max(dot(ray, to_sun), 0.0);
    float glare = 0.3 * facing * facing * facing + up * pow(facing, 200.0);
    pixel = vec4(haze * mix(vec3(1.0), mix(zenith, vec3(1.1), cloud), up) + sqrt(sun) * glare, 8.0 / 255.0);
}
#endif
