// Put before every shader.

#define FOLIAGE_CUT 0.45  // a leaf card is a hole where its alpha is lower

#ifdef VERTEX
// Where the mesh stands, as north, east, down and the cosine and sine of its yaw: now, and one exposure on.
uniform float placement[10];

vec3 turned(vec3 v, int at) {
    float c = placement[at + 3], s = placement[at + 4];
    return vec3(c * v.x - s * v.y, s * v.x + c * v.y, v.z);
}

vec3 placed(vec3 v, int at) {
    return turned(v, at) + vec3(placement[at], placement[at + 1], placement[at + 2]);
}

#define NOW 0
#define LATER 5
#endif
