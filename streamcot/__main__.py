from streamcot.cli import main

main()
