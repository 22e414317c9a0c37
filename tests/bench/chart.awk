# SPDX-License-Identifier: GPL-2.0 OR MIT
# Draws the classic calls of the data path as an SVG bar chart in two columns. Needs titles.awk.
BEGIN { label = 270; width = 220; column = 540; top = 44; pitch = 23; grey = "#8c959f"; orange = "#c4500f" }

function text(x, y, words, attributes) { printf "<text x='%d' y='%d'%s>%s</text>\n", x, y, attributes, words }

function bar(x, y, size, colour, words) {
	printf "<rect x='%d' y='%d' width='%d' height='9' fill='%s'/>\n", x, y, size, colour
	text(x + size + 4, y + 8, words, " font-size='10'")
}

function group_of(title,    kind) {
	if (title ~ /^Kernel client/) return "Kernel clients"
	kind = verb[tolower(title)]
	return kind == "send" ? "Posting sends" : kind ~ /^receive/ ? "Posting receives" : kind ? "Polling and arming" : ""
}

END {
	# Sends and receives fill the first column.
	for (row = 1; row <= rows; row++) {
		if (!(group = group_of(titles[row]))) continue
		side = group !~ /^Posting/
		if (group != last) heading[side, ++lines[side]] = last = group
		line[side, ++lines[side]] = titles[row]
		key = tolower(titles[row])
		if (cost["c", key] > most) most = cost["c", key]
		if (cost["rust", key] > most) most = cost["rust", key]
	}
	printf "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='sans-serif' font-size='12'>\n",
		2 * column, top + (lines[0] > lines[1] ? lines[0] : lines[1]) * pitch + 8
	print "<rect width='100%' height='100%' fill='white'/>"
	text(12, 24, "Instructions per request, counted in an emulated guest (fewer is better)", " font-size='14' font-weight='bold'")
	bar(column + label - 130, 15, 14, grey, "C qedr and libqedr")
	bar(column + label, 15, 14, orange, "qedr-rs")
	for (side = 0; side < 2; side++) {
		x = side * column + label
		for (row = 1; row <= lines[side]; row++) {
			y = top + (row - 1) * pitch
			if ((side, row) in heading) {
				text(x - 8, y + 14, heading[side, row], " text-anchor='end' font-weight='bold'")
				continue
			}
			key = tolower(title = line[side, row])
			sub(/^Kernel client: /, "", title)
			text(x - 8, y + 14, toupper(substr(title, 1, 1)) substr(title, 2), " text-anchor='end'")
			bar(x, y, width * cost["c", key] / most, grey, cost["c", key])
			bar(x, y + 10, width * cost["rust", key] / most, orange, cost["rust", key])
		}
	}
	print "</svg>"
}
