"""Where frames come from: files, video, cameras and rendered parts."""
