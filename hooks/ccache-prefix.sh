# ccache runs this around the real compiler on a miss, before it stores anything. See pinguard/steps/veto.py.
theirs=${PINGUARD_USERS_PREFIX-$(unset CCACHE_PREFIX; "$PINGUARD_CCACHE" -k prefix_command 2>/dev/null)}
set -f
$theirs "$@" || exit
exec "$PINGUARD_INTERPRETER" -IS -c \
    'import sys; sys.path.append(sys.argv[1]); from pinguard.steps.veto import main; main(sys.argv[2], sys.argv[3:])' \
    "$PINGUARD_IMPORT_PATH" "$PINGUARD_BASELINES" "$@"
