# SPDX-License-Identifier: GPL-2.0 OR MIT
# Puts the lines of guest.sh side by side.
BEGIN { FS = "\t" }
!($2 in seen) { seen[$2]; titles[++rows] = $2 }
{ cost[$1, $2] = $3; steps[$1, $2] = $4 }
END {
	format = "%-40s %11s %11s %6s   %-18s %s\n"
	printf format, "", "C stack", "qedr-rs", "ratio", "C L/F/D", "qedr-rs L/F/D"
	for (row = 1; row <= rows; row++) {
		title = titles[row]
		c = cost["c", title]
		ours = cost["rust", title]
		ratio = c && ours ? sprintf("%.2f", c / ours) : "-"
		printf format, title, c ? c : "-", ours ? ours : "-", ratio, steps["c", title], steps["rust", title]
	}
}
