"""GStreamer's RTSP server on loopback, as a network camera. Each line of its input sets the grey level that it films.

usage: python rtsp_server.py PORT USER PASSWORD
"""

import ctypes
import sys
import threading
from ctypes import c_char_p, c_int, c_uint, c_void_p

gst = ctypes.CDLL("libgstrtspserver-1.0.so.0")
FILM = (
    "( videotestsrc name=scene is-live=true pattern=solid-color foreground-color=0xff808080"
    " ! video/x-raw,format=I420,width=160,height=120,framerate=30/1 ! jpegenc ! rtpjpegpay name=pay0 )"
)
BOOLEAN = 5 << 2


def call(name, *arguments):
    function = gst[name]
    function.restype = c_void_p
    return c_void_p(function(*(each.encode() if isinstance(each, str) else each for each in arguments)))


def serve(port, user, password):
    call("gst_init", None, None)
    server, factory, auth = (call(f"gst_rtsp_{kind}_new") for kind in ("server", "media_factory", "auth"))
    call("gst_rtsp_server_set_address", server, "127.0.0.1")
    call("gst_rtsp_server_set_service", server, port)
    call("gst_rtsp_media_factory_set_launch", factory, FILM)
    call("gst_rtsp_media_factory_set_protocols", factory, 4)  # TCP alone, so that it opens no other port.
    rights = ("media.factory.access", c_void_p(BOOLEAN), 1, "media.factory.construct", c_void_p(BOOLEAN), 1, None)
    call("gst_rtsp_media_factory_add_role", factory, "viewer", *rights)
    token = call("gst_rtsp_token_new", "media.factory.role", c_void_p(16 << 2), "viewer", None)
    call("gst_rtsp_auth_add_basic", auth, c_char_p(call("gst_rtsp_auth_make_basic", user, password).value), token)
    call("gst_rtsp_server_set_auth", server, auth)
    scenes = []

    @ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_void_p)
    def note_scene(_factory, media, _):
        scenes.append(call("gst_bin_get_by_name", call("gst_rtsp_media_get_element", c_void_p(media)), "scene"))

    call("g_signal_connect_data", factory, "media-configure", note_scene, None, None, 0)
    call("gst_rtsp_mount_points_add_factory", call("gst_rtsp_server_get_mount_points", server), "/live", factory)
    assert call("gst_rtsp_server_attach", server, None).value
    threading.Thread(target=call, args=("g_main_loop_run", call("g_main_loop_new", None, 0)), daemon=True).start()
    print(c_int(call("gst_rtsp_server_get_bound_port", server).value).value, flush=True)
    for line in sys.stdin:
        for scene in scenes:
            call("g_object_set", scene, "foreground-color", c_uint(0xFF000000 | int(line) * 0x010101), None)
        print("shown", flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
