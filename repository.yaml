# Makes this repository one that Home Assistant can install apps from.
name: settled
