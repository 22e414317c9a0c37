# SPDX-License-Identifier: GPL-2.0 OR MIT
# What the reports share: the lines of guest.sh, and the verb of each row of shapes.txt.
BEGIN { FS = "\t" }
/^#/ { next }
FILENAME ~ /shapes\.txt$/ {
	count = split($0, word, " ")
	title = word[10]
	for (i = 11; i <= count; i++) title = title " " word[i]
	verb[tolower(title)] = word[1] == "receive" && word[3] > 1 ? "receive-list" : word[1]
	next
}
FILENAME ~ /\.tsv$/ && NF >= 3 {
	if (!($2 in seen)) { seen[$2]; titles[++rows] = $2 }
	cost[$1, tolower($2)] = $3
	steps[$1, tolower($2)] = $4
}

# The key of the row that posts or polls the same with the classic calls.
function classic(title) {
	sub(/^(ibv_wr_\*: |Extended CQ: |Extended )/, "", title)
	return tolower(title)
}

function ratio(title,    c, ours) {
	c = cost["c", classic(title)]
	ours = cost["rust", tolower(title)]
	return c && ours ? c / ours : 0
}
