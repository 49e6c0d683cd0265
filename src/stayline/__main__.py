from stayline.cli import main

main()
