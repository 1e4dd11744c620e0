from lmmbridge.cli import main

main()
