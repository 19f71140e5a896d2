"""`oddframe bench`: how many cameras this machine sustains.

Footage is encoded once, to 640x360 H.264 at 25 fps and 800 kb/s, and pushed to mediamtx as real
RTSP on loopback. Still time is the last picture with fresh sensor noise. Each trial is a fresh
`oddframe serve` with the default detectors, measured once every camera scores. Lag runs from the
arrival of a clip's last frame until its `events` score reaches a websocket client. Dropped clips
are the service's counters, or the holes in the scores if those are more. CPU is the `serve`
process's alone. Stages are timed on their threads' CPU clocks, so neither waiting nor a GPU's time
counts. The baseline has the same cameras, search and rule, and no detectors, alerts or record. A
further camera's memory is the difference from a trial of two, so it needs ten cameras or more.
"""
