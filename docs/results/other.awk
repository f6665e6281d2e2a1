# Sums up what `oxgemm bench --csv` printed, by card and type.
BEGIN { FS = "," }
FNR == 1 { for (i = 1; i <= NF; i++) at[$i] = i; after_device = NF - at["device"]; next }
{
    # A plan's label may hold commas, so the card is found from the end.
    row = $(NF - after_device) "," $at["dtype"]; ratio = $at["ratio"]
    if (ratio == "") { print "line " FNR " of " FILENAME " has no ratio to cuBLAS" > "/dev/stderr"; failed = 1; exit }
    if (!shapes[row]++) rows[++count] = row
    logs[row] += log(ratio); behind[row] += ratio < 0.97
    if (ratio > highest[row]) highest[row] = ratio
    if (!(row in lowest) || ratio < lowest[row]) {
        lowest[row] = ratio; slowest[row] = $at["m"] "x" $at["n"] "x" $at["k"] " " $at["layout"]
    }
}
END {
    if (failed || !count) exit 1
    print "# Our speed over cuBLAS's, with geometric means:"
    print "Card,Type,Shapes,Mean,Lowest,Highest,Under 0.97,Lowest at"
    for (i = 1; i <= count; i++) {
        row = rows[i]
        printf "%s,%d,%.2f,%.2f,%.2f,%d,%s\n", row, shapes[row], exp(logs[row] / shapes[row]), lowest[row],
            highest[row], behind[row], slowest[row]
    }
}
