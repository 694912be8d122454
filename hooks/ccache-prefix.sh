# ccache runs this around the real compiler on a miss, and stores nothing if it fails. See pinguard/steps/caches.py.
theirs=${PINGUARD_USERS_PREFIX-$(unset CCACHE_PREFIX; "$PINGUARD_CCACHE" -k prefix_command 2>/dev/null)}
set -f
$theirs "$@" || exit
exec "$PINGUARD_INTERPRETER" -IS -c \
    'import sys; sys.path.append(sys.argv[1]); from pinguard.toolchain.baseline import veto; veto(sys.argv[2])' \
    "$PINGUARD_IMPORT_PATH" "$PINGUARD_BASELINES"
