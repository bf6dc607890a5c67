// Put before every shader.

#define FOLIAGE_CUT 0.45  // a leaf card is a hole where its alpha is lower

#ifdef VERTEX
// Where the mesh stands, as its forward, right and down axes and its origin: now, and one exposure on.
uniform vec3 placement[8];

vec3 turned(vec3 v, int at) {
    return placement[at] * v.x + placement[at + 1] * v.y + placement[at + 2] * v.z;
}

vec3 placed(vec3 v, int at) {
    return turned(v, at) + placement[at + 3];
}

#define NOW 0
#define LATER 4
#endif
