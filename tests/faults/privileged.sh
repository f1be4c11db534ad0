#!/bin/sh
# privileged.sh COMMAND...: runs it where it may make namespaces, if this machine has such a place.
if ! unshare --mount true 2>/dev/null && unshare --map-root-user --mount true 2>/dev/null; then
    exec unshare --map-root-user --mount "$@"
fi
exec "$@"
