"""The embedded renderer: OpenGL through moderngl, on a GPU or on the CPU driver of Mesa."""
