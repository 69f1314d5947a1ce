#!/bin/sh
# Usage: scripts/loopback.sh COMMAND...
#
# Runs a command in a network namespace of its own, which holds loopback alone. Ray needs this: it listens on the
# machine's real address even when told 127.0.0.1, and asks cloud metadata addresses at start.
# The exit status is the command's, or 77, with the reason on stderr, where no namespace can be made.
set -eu

if [ $# -eq 0 ]; then
    echo "usage: $0 COMMAND..." >&2
    exit 2
fi

# Anybody but root needs a user namespace as well.
flags=--net
[ "$(id -u)" -eq 0 ] || flags="--net --map-root-user"
loopback_up='PATH="$PATH:/usr/sbin:/sbin" ip link set lo up'

if ! reason=$(unshare $flags sh -c "$loopback_up" 2>&1); then
    echo "no network namespace can be made here (it takes Linux, unshare and ip): $reason" >&2
    exit 77
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 130' INT
trap 'exit 143' TERM
echo '{}' >"$scratch/ray_bootstrap_config.yaml"

unset RAY_ADDRESS
HOME=$scratch RAY_TMPDIR=$scratch RAY_USAGE_STATS_ENABLED=0 RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 \
    unshare $flags sh -c "$loopback_up"' && exec "$@"' sh "$@"
