"""The pilot's page and its server.

station.py holds what all viewers share, feed.py makes their pictures, viewer.py talks to one page, and server.py
decides who may. The page itself is in page/.
"""
