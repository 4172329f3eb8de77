"""What loads, and still cannot do what it says. `check`, `doctor` and the list of problems all ask `mistakes`.

`claims` reads the config alone: it finds what can never be true, and what each part takes for granted about the house.
`live` holds the house to that.
"""
