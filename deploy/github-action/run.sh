#!/usr/bin/env bash
# Turns the action's inputs, which arrive as variables, into the arguments of `warmlap ci`.
set -euo pipefail

refuse() {
    echo "::error::$1"
    exit 2
}

# The runner does not enforce `required`.
[[ -n ${INPUT_SPEC:-} ]] || refuse "The input spec is empty"
[[ -n ${WARMLAP_SERVER:-} ]] || refuse "The input server is empty"
[[ -n ${WARMLAP_TOKEN:-} ]] || refuse "The input token is empty; a pull request from a fork gets no secrets"

options=()
[[ -z ${INPUT_KEY:-} ]] || options+=("--key=$INPUT_KEY")
[[ -z ${INPUT_FAIL_ON:-} ]] || options+=("--fail-on=${INPUT_FAIL_ON//[[:space:]]/}")
[[ -z ${INPUT_TIMEOUT:-} ]] || options+=("--timeout=$INPUT_TIMEOUT")
[[ -z ${INPUT_JUNIT:-} ]] || options+=("--junit=$INPUT_JUNIT")
[[ -z ${INPUT_DETAILS_URL:-} ]] || options+=("--details-url=$INPUT_DETAILS_URL")
while IFS=$' \t\r' read -r override; do
    [[ -z $override ]] || options+=("--set=$override")
done <<<"${INPUT_SET:-}"
case ${INPUT_COMMENT:-true} in
    true) ;;
    false) options+=(--no-comment) ;;
    *) refuse "The input comment must be true or false" ;;
esac

if [[ ${INPUT_CA_CERT:-} == *-----BEGIN* ]]; then
    WARMLAP_CA_CERT=$(mktemp "$RUNNER_TEMP/warmlap-ca.XXXXXX")
    printf '%s\n' "$INPUT_CA_CERT" >"$WARMLAP_CA_CERT"
    export WARMLAP_CA_CERT
elif [[ -n ${INPUT_CA_CERT:-} ]]; then
    export WARMLAP_CA_CERT=$INPUT_CA_CERT
fi

[[ $INPUT_SPEC != -* ]] || INPUT_SPEC=./$INPUT_SPEC
exec warmlap ci "$INPUT_SPEC" "${options[@]}"
