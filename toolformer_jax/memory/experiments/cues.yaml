# What the simulated user says of a wrong call: the first of these phrases that is in the problem, under the
# operation that the problem needs, and that operation's name. No number, so never an answer.
"+":
  name: add
  phrases: [in all, altogether, all together, in total, together, combined, total, at first, to begin with,
            at the start, originally, more]
"-":
  name: subtract
  phrases: [how many more, how much more, how many fewer, how much longer, how much farther, how much taller, left,
            difference, remain, remaining, still, the rest, fewer, less, change, gave, lost, away]
"*":
  name: multiply
  phrases: [times as many, times as much, times, each, every, per]
"/":
  name: divide
  phrases: [split evenly, equally, evenly, divided, split, shared, equal, same number, groups of, in each, does each,
            can, each, per]
