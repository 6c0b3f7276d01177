"""Any GigE Vision or USB3 Vision camera, through the Aravis library."""
