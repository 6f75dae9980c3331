from bnclib.cli import main

raise SystemExit(main())
