# SPDX-License-Identifier: GPL-2.0 OR MIT
# Draws the data-path lines of guest.sh as an SVG bar chart.
BEGIN { FS = "\t"; left = 250; width = 430; top = 64; pitch = 40; grey = "#8c959f"; orange = "#c4500f" }
$2 !~ /^(Write|Receive|Poll|Kernel)/ { next }
$1 == "c" { titles[++rows] = $2 }
{ cost[$1, $2] = $3; if ($3 > most) most = $3 }

function text(x, y, words, attributes) { printf "<text x='%d' y='%d'%s>%s</text>\n", x, y, attributes, words }

function bar(x, y, size, colour, label) {
	printf "<rect x='%d' y='%d' width='%d' height='14' fill='%s'/>\n", x, y, size, colour
	text(x + size + 6, y + 12, label)
}

END {
	printf "<svg xmlns='http://www.w3.org/2000/svg' width='740' height='%d' font-family='sans-serif' font-size='13'>\n",
		top + rows * pitch
	print "<rect width='100%' height='100%' fill='white'/>"
	text(12, 24, "Instructions per verb, counted in an emulated guest (fewer is better)", " font-weight='bold'")
	bar(left, 36, 14, grey, "C qedr and libqedr")
	bar(left + 170, 36, 14, orange, "qedr-rs")
	for (row = 1; row <= rows; row++) {
		title = titles[row]
		y = top + (row - 1) * pitch
		text(left - 10, y + 19, title, " text-anchor='end'")
		bar(left, y, width * cost["c", title] / most, grey, cost["c", title])
		bar(left, y + 15, width * cost["rust", title] / most, orange, cost["rust", title])
	}
	print "</svg>"
}
