/* The shared-memory protocols: a ring (src/shm/ring.h) and a lane (src/lane/lanes.c), each carrying one-way traffic,
 * with the sleeping and waking of src/shm/segment.c. Shared-memory collectives reuse slots as a ring does.
 *
 * Publishing has no fence, so a counter's store may be overtaken by the load of the peer's `asleep` flag. The model
 * has both orders. A long sleep here never times out, so a lost wake-up shows as an invalid end state. The short first
 * nap is taken to outlast a store's way to memory.
 *
 * Mutants, which must fail: -DNO_ACKNOWLEDGEMENT, -DNO_FIRST_NAP and -DNO_WAKE. */
#define SLOTS 2
#define MESSAGES 5
#define SENDER 0
#define RECEIVER 1

byte payload[2 * SLOTS]; /* two words each, so that a torn message shows */
byte number[SLOTS];      /* ring: of the message in each cell */
byte acknowledged;       /* ring: cells consumed */
byte count[2];           /* lane: exchanges that each end has started */

bool asleep[2];          /* the futex word */
bool blocked[2];         /* in the kernel */
bool store_in_flight[2];

inline rouse(peer) {
    if
    :: seen ->
        atomic { seen = asleep[peer]; asleep[peer] = false }
        if
        :: seen -> blocked[peer] = false
        :: else
        fi
    :: else
    fi;
    seen = false
}

inline publish(counter, value, me) {
    if
    :: counter = value;
       seen = asleep[1 - me]
    :: atomic { store_in_flight[me] = true; seen = asleep[1 - me] }
       atomic { counter = value; store_in_flight[me] = false }
    fi;
#ifndef NO_WAKE
    rouse(1 - me)
#endif
}

inline await(condition, me) {
    do
    :: condition -> break
    :: else ->
        atomic { seen = asleep[me]; asleep[me] = true }
#ifdef NO_FIRST_NAP
        seen = true;
#endif
        if
        :: seen -> blocked[me] = asleep[me]; !blocked[me]
        :: else -> !store_in_flight[1 - me]
        fi;
        seen = false
    od
}

inline write(message) {
    payload[2 * (message % SLOTS)] = message;
    payload[2 * (message % SLOTS) + 1] = message
}

inline read(message) {
    assert(payload[2 * (message % SLOTS)] == message);
    assert(payload[2 * (message % SLOTS) + 1] == message)
}

active proctype sender() {
    byte n;
    bool seen;
    for (n : 1 .. MESSAGES) {
#ifdef LANE
        write(n);
        publish(count[SENDER], n, SENDER);
#ifndef NO_ACKNOWLEDGEMENT
        await(count[RECEIVER] >= n, SENDER)
#endif
#else
#ifndef NO_ACKNOWLEDGEMENT
        await(n - acknowledged <= SLOTS, SENDER);
#endif
        write(n);
        publish(number[n % SLOTS], n, SENDER)
#endif
    }
}

active proctype receiver() {
    byte n;
    bool seen;
    for (n : 1 .. MESSAGES) {
#ifdef LANE
        publish(count[RECEIVER], n, RECEIVER);
        await(count[SENDER] >= n, RECEIVER);
        read(n)
#else
        await(number[n % SLOTS] == n, RECEIVER);
        read(n);
        publish(acknowledged, n, RECEIVER)
#endif
    }
}
