"""Colours, shared by the figures and the explorer."""

# Okabe and Ito's seven, and three more that stay apart from them under each kind of colour blindness.
COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#961e2d", "#9678f0", "#784b69")
OTHER = "#c4c8ce"  # the levels that are too rare for a colour
BLANK = "#e3e5e9"  # rows without a level
EMPTY = "#f3f4f6"  # nodes without rows
RAMP = ("#440154", "#472d7b", "#3b528b", "#2c728e", "#21918c", "#28ae80", "#5ec962", "#addc30", "#fde725")  # viridis
