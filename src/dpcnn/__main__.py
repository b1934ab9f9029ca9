from dpcnn.cli.main import main

main()
