#!/usr/bin/env bash
# Installs what the build needs, builds, and runs the tool: on a leaking example if given no arguments.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

"$root/scripts/setup.sh" build
# Under sudo, the build belongs to whoever owns the checkout.
builder=()
if [ "$(id -u)" = 0 ] && [ -n "${SUDO_USER:-}" ] && [ "$(stat -c %U "$root")" = "$SUDO_USER" ] &&
	[ ! -O "$root/build" ]; then
	builder=(runuser -u "$SUDO_USER" --)
fi
[ -x "$root/build/memleak-gpu" ] || echo "Building memleak-gpu, which takes a minute or two." >&2
"${builder[@]}" make -s -C "$root" -j "$(nproc)" >&2

if [ $# = 0 ]; then
	echo "Watching examples/leaky_server.py for 20 seconds." >&2
	set -- 20 1 -- /usr/bin/python3 "$root/examples/leaky_server.py" 22
fi
if [ "$(id -u)" = 0 ]; then
	exec "$root/build/memleak-gpu" "$@"
fi
exec sudo "$root/build/memleak-gpu" "$@"
