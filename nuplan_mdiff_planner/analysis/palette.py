"""The colours that the page and the pictures share."""

from simulator_accel import COLOUR, KIND

COLOURS = {
    "paper": "#ffffff",
    "ink": "#1d232b",
    "faint": "#6b7480",
    "grid": "#e3e6ea",
    "ground": "#f3f5f0",
    "road": "#d9dde2",
    "crosswalk": "#eceef1",
    "kerb": "#aeb5bd",
    "ego": "#1668d9",
    "expert": "#0c8f77",
    "cheap": "#4b1d95",  # the ends of the safe candidates' scale
    "costly": "#c5a3f5",
    "fault": "#d92d20",  # also for unsafe candidates
    "forecast": "#66707c",
    "prediction": "#e08a00",
    "vehicle": "#7b8591",
    "pedestrian": "#d6249f",
    "bicycle": "#00a2c7",
    "object": "#a8641c",
    "red": "#e01b24",
    "yellow": "#f5b800",
    "green": "#22b14c",
}
DRIVERS = (COLOURS["ego"], "#e0541b", "#0b7a3e", "#a8329b", "#8a6d00")  # side by side
LIGHTS = {COLOUR.red: "red", COLOUR.yellow: "yellow", COLOUR.green: "green"}
KINDS = tuple(name if kind <= KIND.bicycle else "object" for name, kind in zip(KIND._fields, KIND))
