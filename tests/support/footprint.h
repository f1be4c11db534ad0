/* What this process holds. Under a sanitizer the heap can't be seen, and reads 0. */
#ifndef FOOTPRINT_H
#define FOOTPRINT_H

typedef struct {
    long heap_bytes;   /* allocated, touched or not */
    long shared_bytes; /* this process's share of the shared memory that it has touched */
    long mappings;     /* shared ones */
    long descriptors;
} footprint_t;

footprint_t footprint_now(void);

/* Now, less `before`. */
footprint_t footprint_since(footprint_t before);

#endif
