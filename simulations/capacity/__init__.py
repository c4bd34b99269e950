"""How many hosts a cluster needs: by simulating a trace again, or for a live server's queue."""
