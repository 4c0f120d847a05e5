#!/bin/sh
# Sends a drawing of a 7 to the "digits" model over REST, and prints the reply.
#
#   ./curl.sh 127.0.0.1:8000
set -eu

curl --silent --show-error --fail-with-body --header 'Content-Type: application/json' --data-binary @- \
    "http://${1:-127.0.0.1:8000}/v2/models/digits/infer" <<'END'
{"inputs": [{"name": "image", "datatype": "FP32", "shape": [1, 1, 8, 8], "data": [
    0, 0, 1, 1, 1, 1, 0, 0,
    0, 0, 1, 1, 1, 1, 0, 0,
    0, 0, 0, 0, 1, 1, 0, 0,
    0, 0, 1, 1, 1, 1, 1, 0,
    0, 0, 1, 1, 1, 1, 0, 0,
    0, 0, 0, 1, 1, 0, 0, 0,
    0, 0, 0, 1, 0, 0, 0, 0,
    0, 0, 1, 1, 0, 0, 0, 0]}]}
END
echo
