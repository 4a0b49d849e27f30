"""A Tornado server streams a robot's depth images over a WebSocket to a viewer on a slow link."""
import asyncio
import os

from tornado import httpserver, netutil, web, websocket

viewers = set()


class Stream(websocket.WebSocketHandler):
    def open(self):
        viewers.add(self)

    def on_close(self):
        viewers.discard(self)


async def camera():
    while True:
        image = os.urandom(240 * 320 * 2)
        for viewer in viewers:
            viewer.write_message(image, binary=True)  # CULPRIT faulty
        await asyncio.sleep(0.04)


async def watch(port):
    connection = await websocket.websocket_connect(f"ws://127.0.0.1:{port}/depth")
    while await connection.read_message() is not None:
        await asyncio.sleep(0.2)


async def main():
    sockets = netutil.bind_sockets(0, "127.0.0.1")
    httpserver.HTTPServer(web.Application([("/depth", Stream)])).add_sockets(sockets)
    await asyncio.gather(camera(), watch(sockets[0].getsockname()[1]))


asyncio.run(main())
