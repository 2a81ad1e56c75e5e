from dragoman.adapter import Adapter

adapter = Adapter()
