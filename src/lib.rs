//! A one-word gate for the buffers of a GPU memory allocator.
