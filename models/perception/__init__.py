"""What is measured once for each clip, whichever detectors read it: motion, tamper, the region."""
