#!/bin/sh
# Later jobs of the run see the files that this writes, and its outputs.
set -eu
day=$1 region=$2

printf '%s\n' "$day,$region,flour,12" "$day,$region,bran,3" >rows.csv
echo "rows=$(wc -l <rows.csv)" >>"$MILLRACE_OUTPUT"
