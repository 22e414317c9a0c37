# SPDX-License-Identifier: GPL-2.0 OR MIT
# Puts the lines of guest.sh side by side, with the rows that only qedr-rs has last. Needs titles.awk.
END {
	format = "%-54s %11s %11s %6s   %-18s %s\n"
	printf format, "", "C stack", "qedr-rs", "ratio", "C L/F/D", "qedr-rs L/F/D"
	for (row = 1; row <= rows; row++) {
		title = titles[row]
		c = cost["c", classic(title)]
		ours = cost["rust", tolower(title)]
		printf format, title, c ? c : "-", ours ? ours : "-", ratio(title) ? sprintf("%.2f", ratio(title)) : "-",
			steps["c", classic(title)], steps["rust", tolower(title)]
	}
}
