# ccache runs this around the real compiler on a miss, before it stores anything. See pinguard/steps/compiler_cache.py.
set -f
$PINGUARD_USERS_PREFIX "$@" || exit
if [ -e "$PINGUARD_VETO.taken" ]; then
    exec rm -f "$PINGUARD_VETO.taken"
fi
# Opened both ways first, a FIFO does not wait for a step that has died.
if [ -p "$PINGUARD_VETO.answers" ]; then
    exec 8<>"$PINGUARD_VETO.answers" 9<"$PINGUARD_VETO.answers" 8>&-
    echo 1<>"$PINGUARD_VETO.questions"
    read -r _ <&9 && exit 0
fi
output= last=
for word; do
    [ "$last" = -o ] && output=$word
    last=$word
done
[ -f "$output" ] && : >"$PINGUARD_VETO.taken" && rm -f "$output"
