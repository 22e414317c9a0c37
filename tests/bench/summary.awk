# SPDX-License-Identifier: GPL-2.0 OR MIT
# Sets the results of the guests and of provider-bench beside the project's goals. Needs titles.awk.

function note(measure, title, value) {
	if (!counted[measure]++ || value < worst[measure]) {
		worst[measure] = value
		worst_title[measure] = title
	}
	logs[measure] += log(value)
	values[measure, counted[measure]] = value
}

function report(name, measure, least, is_mean,    figure, i, below) {
	if (!counted[measure]) return
	figure = is_mean ? exp(logs[measure] / counted[measure]) : worst[measure]
	for (i = 1; i <= counted[measure]; i++) below += values[measure, i] < least
	printf format, name, sprintf("%.2f", figure), least, (figure >= least ? "met" : "missed"),
		(is_mean ? "" : below " of " counted[measure]), sprintf("%s (%.2f)", worst_title[measure], worst[measure])
}

# A row of provider-bench: the title, libqedr, and our two interfaces, whose fourth figure is the ratio in time.
FILENAME ~ /native/ && split($0, column, "|") == 4 {
	title = column[1]
	sub(/ +$/, "", title)
	if (!(tolower(title) in verb)) next
	split(column[3], word, " ")
	note("native", title, word[4])
	split(column[4], word, " ")
	note("native, new", title, word[4])
}

END {
	for (row = 1; row <= rows; row++) {
		title = titles[row]
		if (!(value = ratio(title))) continue
		kind = verb[classic(title)]
		suffix = classic(title) == tolower(title) ? "" : ", new"
		if (kind == "arm" || title ~ /^Kernel client: arm/) {
			note("arm", title, value)
		} else if (title ~ /^Kernel client/) {
			note("kernel", title, value)
		} else if (kind) {
			note("mean" suffix, title, value)
			note(kind == "receive-list" ? kind : "any" suffix, title, value)
		}
	}
	format = "%-52s %6s %5s  %-6s %10s  %s\n"
	print ""
	printf format, "C over qedr-rs", "figure", "least", "", "rows below", "worst row"
	report("Geometric mean of the user post and poll rows", "mean", 2.5, 1)
	report("  with ibv_wr_* and extended polling", "mean, new", 2.5, 1)
	report("Any such row but a list of receives", "any", 1.8)
	report("  with ibv_wr_* and extended polling", "any, new", 1.8)
	report("Lists of receives", "receive-list", 1.5)
	report("Arming", "arm", 0.7)
	report("Kernel client rows", "kernel", 1.5)
	report("Native time, any row", "native", 1.2)
	report("  with ibv_wr_* and extended polling", "native, new", 1.2)
}
