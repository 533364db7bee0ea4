from p2uie_edge.cli import main

main()
