# shellcheck shell=bash disable=SC2016,SC2139
exec 9<&-
unset ENV BASH_ENV PROMPT_COMMAND __rc
case $BASH_VERSION/$- in
?*/*i*)
  __mark='builtin printf "\033]7;NONCE%s\037%s\037%s\037%sNONCE\007"'
  __set='set() { if (($#)); then builtin set "$@"; else (unset -f set; unset PROMPT_COMMAND FUNCNAME; set); fi; }'
  __down='builtin trap - DEBUG; builtin set +T; builtin unalias quit; builtin history -a /dev/null
    __="$(builtin history 1) ; $BASH_COMMAND ;"
    case $__ in *PS* | *set* | *declare* | *compgen* | *eval* | *source* | *\ .\ * | *{!*) unset PS0; esac
    case $__ in *[!a-zA-Z_]set[\|\;\>\)\&\`]* | *[!a-zA-Z_]set\ [\|\;\>\)\&2]*) '$__set'; esac; unset __'
  __start='$({ '$__mark' C "$?" "$PWD" "$(HISTTIMEFORMAT= builtin history 1)"; } 2>/dev/null)'
  printf -v __up '{ __=("$?" "$_"); %s P "$__" "$PWD" "$HISTCMD"; builtin history -a /dev/null; unset -f set
    alias quit=exit; PS0=%q; builtin set -T; builtin trap "[[ \$COMP_LINE ]] || { "%q"; : ${__[1]@Q}; } 2>/dev/null" DEBUG; } >&2 2>/dev/null' \
    "$__mark" "$__start" "$__down"
  # Before 5.1, bash runs only the first element.
  eval 'PROMPT_COMMAND[BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] > 500]=$__up'
  eval "unset __mark __set __down __start __up; $__up"
  ;;
?*) shopt -s expand_aliases; alias quit=exit ;;
*) alias quit=exit logout=exit ;;
esac
